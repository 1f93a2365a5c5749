"""Simulated telephone lines, rooms, microphones, codecs and speed changes, and their configuration."""
