"""IVR's knowledge graph: typed, weighted edges between classes. Nothing here loads torch."""

from mmvisreason.knowledge.building import build_graph
from mmvisreason.knowledge.graph import KnowledgeGraph, read_graph, write_graph

__all__ = ["KnowledgeGraph", "build_graph", "read_graph", "write_graph"]
