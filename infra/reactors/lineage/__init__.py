"""Sending lineage to an OpenLineage server."""
