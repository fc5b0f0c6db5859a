"""What the tests share. It is also an installed app, for its notification types and its `flush`."""
