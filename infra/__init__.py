"""Everything that touches the outside. It holds three programs, which import-linter keeps apart.

The server:      background, reactors, server, audit, ledger, postgres
The worker:      worker
Inside a task:   task_types, databases
All three:       system
"""
