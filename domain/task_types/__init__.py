"""The pure half of each type of task, one a module. docs/task-types.md says how to add one."""
