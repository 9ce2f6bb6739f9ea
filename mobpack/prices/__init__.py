"""The price table, drawn from the installed `genai-prices`, which takes half a second to import."""
