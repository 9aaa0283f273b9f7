"""Where models come from, what they do, and their seeded inputs."""
