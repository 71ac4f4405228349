"""Alerts, the rules that raise more of them, and the channels that carry them."""
