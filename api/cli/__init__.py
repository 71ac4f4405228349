"""The command line. It talks HTTP, and only the verbs that run a server import one."""
