"""Atari games on the native emulator."""
