# Any server with OpenAI's API, at backend.url or started by backend.command.
runtime: endpoint
