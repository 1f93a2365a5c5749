"""Decoding, voice activity detection, filter banks and MFCCs."""
