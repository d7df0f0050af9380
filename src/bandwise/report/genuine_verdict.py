"""A genuine model's scores in plain words."""

from bandwise.data.authentication import Authentication

MOST_PASSED = 3


def genuine_verdict(scores: Authentication) -> list[str]:
    found, expected = [], []
    if scores.kept is not None:
        found.append(f"accepted {scores.kept:.1%} of '{scores.genuine}'")
        expected.append(f"{span(scores, 'kept')} kept")
    if scores.caught is not None:
        found.append(f"caught {scores.caught:.1%} of the other spectra")
        expected.append(f"{span(scores, 'caught')} caught")
    sentences = [
        f"The model {' and '.join(found)}.",
        f"On more samples like these, expect {' and '.join(expected)} (95% interval).",
    ]
    if scores.caught is None:
        return [*sentences, "No other material was tested, so nothing is known of what it would catch."]
    others = scores.per_class.iloc[1:]
    passed = others[others["accepted"] > 0].nlargest(MOST_PASSED, "accepted")
    if len(passed):
        shares = (f"'{name}' ({row.accepted:.0%} of {row.spectra:,.0f})" for name, row in passed.iterrows())
        sentences.append(f"Taken for genuine most often: {'; '.join(shares)}.")
    return [*sentences, "A material that was not tested, or a weaker admixture, may be caught less often."]


def genuine_table(scores: Authentication) -> str:
    return scores.per_class.to_string(float_format="{:.1%}".format, na_rep="-")


def span(scores: Authentication, figure: str) -> str:
    return " to ".join(f"{end:.1%}" for end in scores.intervals[figure])
