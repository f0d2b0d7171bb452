"""Fault injection for drills. Begin with `injector`. Nothing here is imported unless a drill names its folder."""
