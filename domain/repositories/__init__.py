"""Deploying a project from a folder of files."""
