# A package of R as a contender in groups.py. Prints the best time, then the figures to compare.
given <- commandArgs(trailingOnly = TRUE)
tool <- given[1]
if (tool == "InstEval") {
  write.csv(lme4::InstEval[c("y", "service", "s", "d")], given[2], row.names = FALSE)
  quit()
}
data <- read.csv(given[2])
formula <- as.formula(given[3])
if (tool == "fixest") {
  fixest::setFixest_nthreads(parallel::detectCores())
  fit <- function(rows) fixest::feols(formula, rows, cluster = ~worker, notes = FALSE)
  figures <- function(found) c(coef(found)[1], fixest::se(found)[1])
  if ("start" %in% names(data)) {
    library(fixest)
    formula <- y ~ x1 + sunab(start, year, att = TRUE) | worker + year
    figures <- function(found) coeftable(found)["ATT", 1:2]
  }
} else if (tool == "mmrm") {
  data[c("id", "visit")] <- lapply(data[c("id", "visit")], factor)
  settings <- if (given[4] == "kenward-roger") {
    mmrm::mmrm_control(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
  } else {
    mmrm::mmrm_control()
  }
  fit <- function(rows) summary(mmrm::mmrm(formula, droplevels(rows), control = settings))
  figures <- function(found) coef(found)[2, 1:2]
} else if (tool == "nlme") {
  fit <- function(rows) summary(nlme::gls(y ~ x + t, rows, nlme::corAR1(form = ~t)))
  figures <- function(found) coef(found)[2, 1:2]
} else {
  fit <- function(rows) suppressMessages(lme4::lmer(formula, rows))
  figures <- function(found) c(lme4::fixef(found)[2], sqrt(vcov(found)[2, 2]))
}
invisible(suppressWarnings(fit(head(data, if (tool == "nlme") 200 else 2000))))
times <- c()
while (sum(times) < 10 && length(times) < 5) {
  times <- c(times, system.time(found <- fit(data))[["elapsed"]])
}
cat(sprintf("%.17g", c(min(times), figures(found))), "\n")
