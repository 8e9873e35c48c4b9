#include "report/run/audit_findings.h"

#include <map>

#include "report/wording.h"

namespace medley::report {
namespace {

const std::string& words_for(const std::string& key) {
  static const std::map<std::string, std::string> words{{"representation", "a raw representation"},
                                                        {"prototype", "a prototype"},
                                                        {"prototypes", "prototypes"},
                                                        {"entangled", "an entangled representation"},
                                                        {"logits", "class means of logits"},
                                                        {"predictions", "predictions on the public set"},
                                                        {"weights", "weights"},
                                                        {"gram", "a Gram matrix"},
                                                        {"word_counts", "counts of words by class"},
                                                        {"deep_image_prior", "Deep Image Prior"},
                                                        {"decoder", "learnt decoder"},
                                                        {"grey", "grey image (control)"},
                                                        {"mean_image", "mean image (control)"}};
  const auto found = words.find(key);
  if (found == words.end()) throw InputError("audit.json is damaged: it speaks of \"{}\"", key);
  return found->second;
}

double number(const Json& json, const std::string& path) { return json.at(Json::json_pointer(path)); }

std::string interval(const Json& figures, const std::string& which, double scale, int decimals) {
  if (figures.is_null()) return "-";
  const Json& figure = figures.at(which);
  return fmt::format("{1:.{0}f} ({2:.{0}f} to {3:.{0}f})", decimals, scale * number(figure, "/value"),
                     scale * number(figure, "/low"), scale * number(figure, "/high"));
}

Finding assumptions(const Json& audit) {
  std::vector<std::string> sent;
  for (const Json& kind : audit.at("sent")) sent.push_back(words_for(kind));
  Finding finding{
      .title = "What the observer is assumed to know",
      .sentences = {fmt::format("Each kind of upload was made from the final models of {} after round {}. This method "
                                "sends {}; the other kinds are there to compare.",
                                count_of(std::ssize(audit.at("clients")), "client"), audit.at("round").get<int>(),
                                sent.empty() ? "none of them" : list_of(sent)),
                    "The observer sees one client's upload and has labelled samples of the other clients. To use an "
                    "upload of features or of "
                    "class means, it also has that client's trained network, which a server is not given. Weights are "
                    "taken to be the whole model's."}};
  if (audit.at("inference").contains("gram") || audit.at("inference").contains("word_counts")) {
    finding.sentences.emplace_back(
        "The attack on sums over fixed features needs no network of the client's, since every party has those "
        "features. It was tried on the sums of the training rows. Those of the validation rows are over fewer, and "
        "tell more.");
  }
  if (audit.at("noise") == "site")
    finding.sentences.emplace_back(
        "The uploads were clipped and given noise as in the run, and the observer averages those of all its rounds, as "
        "if they had never changed. The network that it has is free of noise.");
  if (audit.at("noise") == "server")
    finding.sentences.emplace_back("The uploads were clipped and have no noise, which is how the server gets them.");
  if (audit.at("masked").get<bool>())
    finding.sentences.emplace_back("In the run they were masked, so the server saw only their sum.");
  finding.sentences.emplace_back("An attack that fails here does not show that every attack would.");
  return finding;
}

Finding reconstruction(const Json& audit) {
  Finding finding{.title = "Can images be rebuilt?"};
  if (audit.at("reconstruction").is_null()) {
    finding.sentences.emplace_back(
        audit.at("images").get<bool>()
            ? "Reconstruction was skipped: none was asked for, or the observer has no images to learn from."
            : "Reconstruction was skipped, since the data is not images.");
    return finding;
  }
  Table table({"from", "guess", ">PSNR dB", ">MSE", ">best match dB"});
  for (const auto& [target, figures] : audit.at("reconstruction").items()) {
    for (const char* guess : {"deep_image_prior", "decoder", "grey", "mean_image"}) {
      const Json& own = figures.at(guess);
      table.add({words_for(target), words_for(guess), fmt::format("{:.2f}", number(own, "/psnr")),
                 fmt::format("{:.0f}", number(own, "/mse")), fmt::format("{:.2f}", number(own, "/best_psnr"))});
    }
    const double gain = std::max(number(figures, "/deep_image_prior/psnr"), number(figures, "/decoder/psnr")) -
                        std::max(number(figures, "/grey/psnr"), number(figures, "/mean_image/psnr"));
    constexpr double kClearGain = 1;
    finding.sentences.push_back(gain >= kClearGain
                                    ? fmt::format("From {}, the better attack comes {:.1f} dB closer to the true "
                                                  "images than a guess that knows nothing of them.",
                                                  words_for(target), gain)
                                    : fmt::format("From {}, neither attack comes 1 dB closer to the true images than a "
                                                  "guess that knows nothing of them.",
                                                  words_for(target)));
  }
  finding.sentences.push_back(fmt::format(
      "A higher PSNR is a closer likeness. The decoder learnt from {}.",
      audit.at("public_data").get<bool>() ? "the public set" : "other clients' images, as the run has no public set"));
  finding.tables.push_back(table);
  return finding;
}

Finding membership(const Json& audit) {
  Finding finding{.title = "Can it be told whether a sample was trained on?"};
  if (audit.at("inference").empty()) {
    finding.sentences.emplace_back(
        "This was skipped: it needs test samples of a client's own classes, and other clients' samples.");
    return finding;
  }
  Table table({"from", ">AUC", ">found at 1% false alarms, %", ">control's AUC"});
  std::vector<std::string> telling;
  std::vector<std::string> doubtful;
  for (const auto& [kind, figures] : audit.at("inference").items()) {
    table.add({words_for(kind), interval(figures.at("membership"), "auc", 1, 3),
               interval(figures.at("membership"), "tpr", 100, 1), interval(figures.at("control"), "auc", 1, 3)});
    if (number(figures, "/membership/auc/low") > 0.5) telling.push_back(words_for(kind));
    if (number(figures, "/control/auc/low") > 0.5 || number(figures, "/control/auc/high") < 0.5)
      doubtful.push_back(words_for(kind));
  }
  finding.sentences = {
      telling.empty() ? "No attack does clearly better than chance."
                      : fmt::format("Yes, better than chance from {}.", list_of(telling)),
      fmt::format("The attacks were tried on {} and as many others. An AUC of 0.5 is chance, and 1 is certainty; "
                  "intervals are 95%.",
                  count_of(audit.at("inference").front().at("members"), "training sample")),
      doubtful.empty() ? "The control, with an untrained model and uploads from other data, scores chance, as it must."
                       : fmt::format("The control is off chance for {}, as happens by luck one time in twenty. If it "
                                     "is far off, training and test samples differ "
                                     "in some other way, and these figures overstate the leak.",
                                     list_of(doubtful))};
  if (audit.at("damaged").get<bool>()) {
    finding.sentences.emplace_back(
        "The scenario damaged training samples and not test samples, so these figures partly tell damage and not "
        "membership.");
  }
  finding.tables.push_back(table);
  return finding;
}

Finding classes(const Json& audit) {
  Finding finding{.title = "What is told of a client's classes?"};
  Table table({"from", ">AUC of telling which it holds"});
  for (const auto& [kind, figures] : audit.at("inference").items()) {
    if (!figures.at("classes").is_null()) table.add({words_for(kind), interval(figures.at("classes"), "auc", 1, 3)});
  }
  if (table.rows().size() > 1) finding.tables.push_back(table);
  finding.sentences.emplace_back(finding.tables.empty()
                                     ? "No audited client lacks a class, so there was nothing to tell apart."
                                     : "At 1, the upload shows exactly which classes a client holds.");
  const Json& solved = audit.at("solved_prototypes");
  if (solved.empty()) return finding;
  Table rounds({">rounds of uploads", ">cosine with the true prototypes"});
  for (const Json& entry : solved)
    rounds.add({entry.at("rounds").dump(), fmt::format("{:.2f}", number(entry, "/cosine"))});
  finding.tables.push_back(rounds);
  finding.sentences.push_back(
      fmt::format("Solving {} rounds of entangled uploads, which needs no network, gives prototypes at a cosine of "
                  "{:.2f} with the true ones; 1 is exact.",
                  solved.back().at("rounds").dump(), number(solved.back(), "/cosine")));
  return finding;
}

Finding canaries(const Json& found) {
  const double bound = number(found, "/lower_bound");
  const double claim = number(found, "/claim");
  return {
      .title = "Does the guarantee hold?",
      .sentences = {
          fmt::format("The study was run again with {} canaries: test rows with wrong targets, each planted by the "
                      "toss of a coin. "
                      "From the two models, {} of {} guesses at those coins were right.",
                      found.at("canaries").dump(), found.at("right").dump(), found.at("guesses").dump()),
          fmt::format("With {:.0f}% confidence, ε is at least {:.2f}, which is {} the claim of {:.3g}.",
                      100 * number(found, "/confidence"), bound, bound > claim ? "ABOVE" : "below", claim),
          fmt::format(
              "An audit can refute a claim and cannot prove one. With every guess right, it would have found {:.2f}.",
              number(found, "/most_possible"))}};
}

}  // namespace

std::vector<Finding> audit_findings(const Json& audit) {
  if (audit.contains("canaries")) return {canaries(audit["canaries"])};
  return {assumptions(audit), reconstruction(audit), membership(audit), classes(audit)};
}

std::string describe_audit(const Json& audit) {
  std::string text;
  for (const Finding& finding : audit_findings(audit)) {
    text += fmt::format("{}\n{}\n", finding.title, fmt::join(finding.sentences, "\n"));
    for (const Table& table : finding.tables) text += '\n' + table.text();
    text += '\n';
  }
  return text;
}

}  // namespace medley::report
