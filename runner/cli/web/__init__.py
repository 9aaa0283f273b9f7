"""The web app. Only its server, its forms and its tabs need the `web` extra."""
