"""The work that is timed. Each function takes an empty folder and options, prepares, and gives the work.

The work may return facts about its result, such as `good` and `bad` counts, or a function that finds them
once the clock has stopped.
"""
