"""A sweep's report: one HTML file that needs nothing else."""

from foveate.cluster.sweep import Results


def render(results: Results) -> str:
    # Matplotlib takes long to import, and a sweep with nothing new draws nothing.
    from foveate.report.page import render_page

    return render_page(results)
