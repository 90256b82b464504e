// The Translator as a server would use it: many callers, cancelling, and lines that fail alone.
#include "onmt/infer/translator.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "infer/rig.h"
#include "onmt/infer/loading.h"

namespace onmt {
namespace {

std::unique_ptr<Translator> tiny_translator(int threads) {
  JobOptions job;
  job.devices.threads = threads;
  InferenceModel model = tiny_model();
  const TranslateOptions defaults = default_translate_options(model);
  return std::make_unique<Translator>(std::move(model), job, defaults);
}

TEST(Translator, ManyCallersGetWhatEachWouldGetAlone) {
  const auto translator = tiny_translator(2);
  const auto call = [&](int caller) {
    Random random(caller, "lines");
    for (int round = 0; round < 6; ++round) {
      std::vector<SourceLine> lines(1 + random.below(7));
      for (SourceLine& line : lines) {
        for (auto words = random.below(6); words > 0; --words) {
          line.text += {"abc"[random.below(3)], ' '};
        }
      }
      TranslationOrder order{translator->defaults(), caller % 2};
      order.options.search.beam_size = order.options.search.n_best = 1 + caller;
      const auto calls = std::make_shared<std::atomic<int>>();
      const std::vector<Translation> found =
          translator->submit(lines, order, [calls] { ++*calls, calls->notify_one(); }).get();
      calls->wait(0);
      const std::vector<Translation> alone = translator->translate(lines, order);
      for (std::size_t i = 0; i < lines.size(); ++i) {
        ASSERT_EQ(std::ssize(found[i].alternatives), 1 + caller);
        EXPECT_EQ(found[i].alternatives.back().text, alone[i].alternatives.back().text);
        EXPECT_EQ(found[i].alternatives[0].text.empty(), lines[i].text.empty());
      }
    }
  };
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) callers.emplace_back(call, caller);
}

TEST(Translator, BadLinesFailAloneAndWordlessOnesAreCopied) {
  const auto translator = tiny_translator(1);
  const std::vector<SourceLine> lines = {
      {"a b"}, {"a nan"}, {"\xff"}, {std::string(2 << 20, 'a')}, {" -- "}, {"x y z a"}};
  const std::vector<Translation> found = translator->submit(lines, {translator->defaults()}).get();
  EXPECT_EQ(found[0].failure, "");
  EXPECT_EQ(found[1].failure, kNotFinite);
  EXPECT_TRUE(found[1].alternatives.empty());
  EXPECT_EQ(found[2].failure, "it is not valid UTF-8");
  EXPECT_TRUE(found[3].failure.starts_with("it is longer than"));
  EXPECT_EQ(found[4].alternatives.at(0).text, "--");
  EXPECT_EQ(found[5].doubts.at(0).kind, Doubt::kUnknownText);

  TranslationOrder wrong{translator->defaults()};
  wrong.options.search.n_best = 99;
  EXPECT_THROW(translator->submit(lines, wrong), UserError);
}

TEST(Translator, SegmentsKnowTheirPlaceAndTakeConstraints) {
  const auto translator = tiny_translator(1);
  SourceLine line{" a b . C a b"};
  line.constrain = [](Segment& segment) {
    return PhraseAfter::of(kNoToken, TokenIds(4, segment.offset == 1 ? 4 : 6));
  };
  TranslationOrder order{translator->defaults()};
  order.options.split_sentences = order.options.report_align = true;
  const Translation found = translator->translate({&line, 1}, order).front();
  ASSERT_EQ(found.segments.size(), 2);
  EXPECT_EQ(line.text.substr(found.segments[1].offset), found.segments[1].text);
  const Alternative& best = found.alternatives.front();
  EXPECT_NE(best.text.find("c c c c", best.text.find("a a a a")), std::string::npos);
  EXPECT_EQ(best.links.size(), best.tokens.size());
}

TEST(Translator, CancellingAndStoppingFailWhatIsUnfinished) {
  auto translator = tiny_translator(1);
  TranslationOrder slow{translator->defaults()};
  slow.options.search.min_length = 1000;
  const std::vector<SourceLine> document(500, {"a b c"});
  PendingTranslation cancelled = translator->submit(document, slow);
  EXPECT_FALSE(cancelled.wait_for(std::chrono::milliseconds(5)));
  cancelled.cancel();
  EXPECT_EQ(cancelled.get().back().failure, "it was cancelled");
  // It would wait for minutes behind the document.
  EXPECT_EQ(translator->submit({document.data(), 1}, {translator->defaults()}).get()[0].failure,
            "");

  PendingTranslation orphan = translator->submit(document, slow);
  translator.reset();
  EXPECT_EQ(orphan.get().back().failure, "the translator stopped");
}

}  // namespace
}  // namespace onmt
