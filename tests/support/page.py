"""Reading the report page in a browser."""


def ranked(page, *columns):
    """These cells of each line, by default its model and backend."""
    read = "(lines, keys) => lines.map(line => keys.map(key => line.querySelector(`[data-column=${key}]`).textContent))"
    lines = page.locator(".board tbody tr").evaluate_all(read, list(columns or ("model", "backend")))
    return [" ".join(cells).replace("\u00a0", " ") for cells in lines]


def traces(page, chart):
    page.wait_for_selector(f"#chart-{chart} .main-svg")
    return {trace["name"]: trace for trace in page.evaluate(f"document.getElementById('chart-{chart}').data")}
