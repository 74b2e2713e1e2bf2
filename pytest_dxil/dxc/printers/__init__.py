"""DXC's text forms of reflection, runtime data and root signatures, which its library does not hold."""
