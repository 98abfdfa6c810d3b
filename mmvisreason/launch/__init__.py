"""Devices, processes and process groups. Import the modules directly: some load torch."""
