"""The web console. Its pages and forms call the API's own routes, as the signed-in user."""
