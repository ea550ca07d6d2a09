"""What POCA and IDSpect share: prompts, text, fonts, OCR, configs and the training harness."""
