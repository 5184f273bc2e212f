"""From SQL text to typed expressions and relations."""
