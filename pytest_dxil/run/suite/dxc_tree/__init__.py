"""DXC's own tree: its suites where there is no build, and the directives of the old lit that it carries."""
