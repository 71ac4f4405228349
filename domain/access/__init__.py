"""Who may do what: users, tokens and roles."""
