"""Values with a syntax of their own: durations, cron, date formats, queries and `${VAR}`."""
