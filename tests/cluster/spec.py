"""Read a compiled pipeline as KFP's backend does."""

from dataclasses import dataclass

import yaml


@dataclass
class Task:
    """One use of a component, at any depth of nesting.

    Attributes:
        path: The names of the enclosing tasks, and then of this one.
        spec: The task's entry in its DAG.
        component: The definition of its component.
        container: The container's spec, or None for a nested DAG.
        kubernetes: The Kubernetes platform settings of its executor.
    """

    path: tuple[str, ...]
    spec: dict
    component: dict
    container: dict | None
    kubernetes: dict

    @property
    def name(self):
        """The task's name without the numeric suffix that makes it unique."""
        return self.path[-1].rstrip("-0123456789")


class Spec:
    """The pipeline spec and the platform spec in the text of a compiled YAML file."""

    def __init__(self, text):
        self.pipeline, platforms = yaml.load_all(text, yaml.CSafeLoader)
        self._kubernetes = platforms["platforms"]["kubernetes"]["deploymentSpec"]["executors"]

    def list_children(self, component, path=()):
        """Return the tasks directly in a component's DAG. `path` is that of the component."""
        executors = self.pipeline["deploymentSpec"]["executors"]
        children = []
        for name, task_spec in component.get("dag", {}).get("tasks", {}).items():
            child = self.pipeline["components"][task_spec["componentRef"]["name"]]
            label = child.get("executorLabel")
            container = executors[label]["container"] if label else None
            kubernetes = self._kubernetes.get(label, {})
            children.append(Task((*path, name), task_spec, child, container, kubernetes))
        return children

    def iterate_tasks(self, component=None, path=()):
        """Yield all tasks below a component, by default the root, in depth-first order."""
        for task in self.list_children(component or self.pipeline["root"], path):
            yield task
            yield from self.iterate_tasks(task.component, task.path)

    def list_pods(self):
        """Return the tasks that run in a container."""
        return [task for task in self.iterate_tasks() if task.container]
