"""The verifier: is this glyph the character that was asked for, and well formed?"""
