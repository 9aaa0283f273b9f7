"""The web app. Only app.py and server.py need the `web` extra."""
