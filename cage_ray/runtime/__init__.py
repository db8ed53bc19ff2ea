"""The only code that knows Ray and DeepSpeed."""
