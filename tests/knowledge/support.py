import json

from mmvisreason.knowledge import build_graph


def write_coco(path, classes, images=((),), **more):
    """`classes` are names or category records, and each image is a list of names."""
    categories = [c if isinstance(c, dict) else dict(name=c) for c in classes]
    ids = {category["name"]: index for index, category in enumerate(categories, 1)}
    document = dict(
        mmvisreason_format=1,
        images=[dict(id=index, width=9, height=9) for index in range(len(images))],
        categories=[dict(category, id=ids[category["name"]]) for category in categories],
        annotations=[
            dict(image_id=index, category_id=ids[name], bbox=[0, 0, 4, 4], area=16)
            for index, names in enumerate(images)
            for name in names
        ],
        **more,
    )
    path.write_text(json.dumps(document))
    return path


def graph_of(folder, classes, **options):
    return build_graph([write_coco(folder / "train.json", classes)], **options)


def links(graph, kind):
    """The weights of one type, by the names of receiver and sender."""
    return {
        (graph.classes[receiver], graph.classes[sender]): float(weight)
        for (index, receiver, sender), weight in zip(graph.edges, graph.weights, strict=True)
        if graph.edge_types[index] == kind
    }
