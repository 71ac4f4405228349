"""Saying where events go. Only installation admins do."""
