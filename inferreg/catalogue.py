"""Every code that a note can have. docs/notes.md says what each means."""

from dataclasses import dataclass

# Most serious first: wrong figures, then misread data, then wrong intervals, then the rest.
_CAUTIONS = """
    cross_check_disagrees not_optimal not_absorbed mixed_not_converged not_converged
    ridge_ill_conditioned group_ill_conditioned mle_does_not_exist exact_fit constant_response
    index_differs table_with_a_log arithmetic_between_terms likely_missing_code partly_labelled
    number_codes stored_term absent_label typed_date thousands_assumed numbers_as_text
    unreadable_column total_level unchecked_total partition_columns option_unused dynamic_panel_bias
    staggered_adoption treatment_reverses no_overlap
    rests_on_one_row model_predicts_worse nonlinearity many_missing filled_in dropped_rows_matter
    imputed_as_equal_noise imputed_as_normal not_imputed undefined_transform similar_labels
    dates_out_of_order row_order_unknown lag_across_gap uneven_times grouped_residuals slope_varies
    serial_correlation few_clusters few_periods few_effective_clusters debiased_confounded
    too_many_confounders audit_short too_few_lags too_many_lags clusters_ignored time_order_ignored
    normal_interval_short influential_rows unequal_variance collinearity empty_cell
    absorbed_predictor variance_unidentified weight_type_unknown few_groups nested_dummies aliased
    totals_row leverage_one non_normality term_within_cluster few_rows_for_robust covariance_not_psd
    variance_undefined folds_split_clusters test_rows_independent few_imputations
    compared_on_fewer_rows folds_too_small training_variation_left_out heavy_tailed_losses
    lambda_out_of_reach subset_not_proven unpenalized_redundant polyhedral_approximate
    delta_method_unreliable wald_unreliable sigma_assumes_equal_noise
    observation_assumes_equal_noise conformal_approximate extrapolation not_estimable tested_at_zero
    slope_ignores_steps mean_level_unseen new_group unseen_level missing_in_new_rows
    filled_in_new_rows unseen_averaged interval_needs_more conformal_infinite interval_undefined
    bootstrap_unbounded bootstrap_few_units errors_differ no_test index_not_kept single_level
    no_smooth
"""
_INFOS = """
    separator sheet folder title_rows units_row footnote blank_rows dates two_digit_years
    labels_merged durations merged_cells level_order number_format leading_zeros numbers_as_labels
    na_label column_set_aside missing_rows imputed response_not_imputed levels_pooled no_earlier_row
    singletons time_order time_gaps lagged_response effects_not_connected variance_zero
    effects_taken_apart zero_weights rows_excluded visit_order offset tied_knots sorted_by_response
    sampled_knots r_squared_definition hac no_overall_test converged folds_one_way no_penalty_best
    empty_model_best lambda_at_edge size_at_edge selection_not_unique conformal_given_folds even_mix
    group_depends_on_coding compared_imputed compared_within_groups compared_unlogged
    compared_unweighted no_clear_winner rows_blow_up_model focus_penalized errors_chosen
    double_selection_used formula_amended work_reduced audit_reduced audit_limits step_skipped
    cut_at_zero threshold partial_overlap fitted_beyond_rates event_study table_legend
"""

# The summary says that its intervals may be too narrow.
NARROW_INTERVALS = {
    "serial_correlation", "too_few_lags", "audit_short", "grouped_residuals", "slope_varies",
    "few_periods",
}  # fmt: skip
# It says so of these too, unless its own intervals allow for the effective degrees of freedom.
FEW_UNITS = {"few_clusters", "few_effective_clusters", "few_rows_for_robust"}
# They do not touch findings that come from least squares, so a report then lists them last.
NOT_OF_LEAST_SQUARES = {"not_optimal", "ridge_ill_conditioned", "group_ill_conditioned"}
# If every term of interest could be tested, they are about controls, and stay off the first screen.
UNTESTABLE_TERMS = {"term_within_cluster", "leverage_one", "no_test"}
# They bear on coefficients alone, so in a report for prediction they are infos.
OF_COEFFICIENTS = {
    *NARROW_INTERVALS, *FEW_UNITS, *UNTESTABLE_TERMS, "mle_does_not_exist", "rests_on_one_row",
    "filled_in", "collinearity", "aliased", "nested_dummies", "stored_term", "unequal_variance",
} - {"serial_correlation", "grouped_residuals"}  # fmt: skip
# With the notes on the data, they are the infos that every reader of a report is told.
OF_THE_REQUEST = {"option_unused", "step_skipped", "errors_chosen"}
# They say what an estimate is of, so the summary and the methods repeat them.
OF_DESIGN = ("threshold", "partial_overlap", "event_study", "fitted_beyond_rates")
OF_COLUMNS = {*OF_DESIGN, "no_overlap", "staggered_adoption", "treatment_reverses"}
# An imputed view that has one of these is shown with it, and overrules nothing.
DOUBTFUL_IMPUTATION = {"imputed_as_normal", "imputed_as_equal_noise"}
# A comparison repeats them from its fits.
DOUBTFUL_FIT = {"not_optimal", "lambda_out_of_reach", "subset_not_proven", "constant_response"}
# Their messages may name models by key, which the page replaces with titles.
NAMING_MODELS = {"no_clear_winner", "cross_check_disagrees"}

# The section of a report that shows a note's evidence, and the table there, if it is one table.
_EVIDENCE = {
    ("data", ""): """
        index_differs table_with_a_log totals_row unchecked_total partition_columns typed_date
        dates_out_of_order uneven_times time_gaps lag_across_gap row_order_unknown""",
    ("data", "predictors"): """
        likely_missing_code number_codes stored_term thousands_assumed numbers_as_text
        partly_labelled""",
    ("data", "levels"): """
        absent_label unreadable_column total_level similar_labels single_level levels_pooled""",
    ("data", "left-out"): """
        many_missing missing_rows undefined_transform not_imputed response_not_imputed singletons
        no_earlier_row zero_weights rows_excluded""",
    ("data", "filled"): "filled_in imputed imputed_as_normal",
    ("data", "response"): "constant_response",
    ("data", "named-rows"): """
        rests_on_one_row influential_rows non_normality leverage_one rows_blow_up_model""",
    ("estimates", ""): """
        normal_interval_short not_converged mixed_not_converged converged""",
    ("estimates", "coefficients"): """
        aliased absorbed_predictor empty_cell arithmetic_between_terms dynamic_panel_bias
        nested_dummies term_within_cluster covariance_not_psd variance_undefined few_imputations
        few_periods too_many_lags interval_undefined""",
    ("estimates", "terms"): "collinearity no_test",
    ("estimates", "fit"): "exact_fit",
    ("estimates", "hypotheses"): "delta_method_unreliable",
    ("estimates", "variances"): "variance_unidentified few_groups variance_zero",
    ("sensitivity", "sensitivity"): """
        dropped_rows_matter few_clusters few_effective_clusters few_rows_for_robust
        clusters_ignored time_order_ignored""",
    ("checks", "checks"): """
        nonlinearity unequal_variance serial_correlation grouped_residuals
        slope_varies too_few_lags imputed_as_equal_noise sorted_by_response""",
    ("comparison", "comparison"): """
        no_clear_winner folds_split_clusters test_rows_independent folds_too_small
        training_variation_left_out heavy_tailed_losses""",
    ("comparison", "formulas"): "compared_on_fewer_rows",
    ("regularization", ""): """
        not_optimal ridge_ill_conditioned group_ill_conditioned lambda_out_of_reach
        subset_not_proven unpenalized_redundant no_penalty_best empty_model_best lambda_at_edge
        size_at_edge selection_not_unique""",
    ("selection", ""): "mle_does_not_exist debiased_confounded too_many_confounders",
    ("predictions", ""): "conformal_approximate",
    ("audit", ""): "audit_short",
    ("crosscheck", "crosscheck"): "cross_check_disagrees not_absorbed",
    ("methods", ""): "option_unused",
}
_SHOWN_IN = {code: place for place, codes in _EVIDENCE.items() for code in codes.split()}


@dataclass(frozen=True)
class NoteEntry:
    severity: str
    rank: int  # 1 is the most serious
    section: str  # of a report, that shows its evidence; none if the note says all that there is
    table: str


CATALOGUE = {
    code: NoteEntry(
        "caution" if code in _CAUTIONS.split() else "info", rank, *_SHOWN_IN.get(code, ("", ""))
    )
    for rank, code in enumerate((_CAUTIONS + _INFOS).split(), 1)
}
