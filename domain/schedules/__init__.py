"""When tasks are due, which period each tick stands for, and which ticks an edge waits for."""
