"""The evidence that a thing is the cause. Each kind is one module, and their log odds add up."""
