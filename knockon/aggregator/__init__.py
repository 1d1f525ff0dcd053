"""The admin node: acknowledge agents and upload what they send."""
