"""Convert ADE20K and Visual Genome to COCO-format folders. Nothing here loads torch."""

from mmvisreason.prepare.ade import prepare_ade
from mmvisreason.prepare.genome import prepare_genome
from mmvisreason.prepare.knowledge_graph import prepare_graph

__all__ = ["prepare_ade", "prepare_genome", "prepare_graph"]
