"""Models that run on this machine, through llama.cpp. Imported only when one is named."""
