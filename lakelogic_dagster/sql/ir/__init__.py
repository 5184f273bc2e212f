"""The intermediate representation: typed expressions and relations."""
