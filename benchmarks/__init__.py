"""Speed and memory targets. docs/performance.md has the method and the figures."""
