"""The report's plots, as inline SVG that follows the page's light or dark colours."""

from recbench.report.answer import Answer
from recbench.report.plots import breakdowns, intervals, tokens
from recbench.report.plots.canvas import STYLE, Plot


def draw_plots(answer: Answer) -> list[Plot]:
    """The first stands beside the answer."""
    import matplotlib

    study, arms = answer.study, answer.arms.all
    with matplotlib.rc_context(STYLE):
        plots = [
            tokens.accuracy_against_tokens(answer),
            intervals.accuracies(arms),
            intervals.differences(study),
            breakdowns.causes(study, arms),
            breakdowns.families(study, arms),
        ]
    return [plot for plot in plots if plot]
