"""The operating system: its calls, processes, threads and our folder. Every program uses it."""
