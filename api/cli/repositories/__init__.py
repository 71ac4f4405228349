"""What the verbs that take a folder do: check, plan, try, init and export."""
