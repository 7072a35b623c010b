"""`exec` as a tool of each agent framework, which loads when the tool is made."""
