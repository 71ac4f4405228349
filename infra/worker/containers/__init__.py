"""Running a shell or Python task in its own image, through Podman or Docker."""
