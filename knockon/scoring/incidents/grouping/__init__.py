"""The evidence that two alerts are one fault. Each kind is one module, and their log odds add up."""
