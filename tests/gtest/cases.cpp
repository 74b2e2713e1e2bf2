// Each case appends its name and its process to the file CASE_LOG. FAULT chooses a fault outside the cases.
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

static bool has_fault(const std::string &name) { return getenv("FAULT") && name == getenv("FAULT"); }

static bool is_first_time() { return mkdir((getenv("CASE_LOG") + std::string(".once")).c_str(), 0700) == 0; }

static void hang() {
  for (;;) pause();
}

struct Logger : testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo &test) override {
    FILE *log = fopen(getenv("CASE_LOG"), "a");
    fprintf(log, "%s.%s %d\n", test.test_suite_name(), test.name(), getpid());
    fclose(log);
    if (has_fault("slow")) usleep(100000);
  }
};

TEST(Plain, Passes) {}
TEST(Plain, Fails) {
  printf("said \xff before failing, with no newline");
  EXPECT_EQ(1 + 1, 3);
}
TEST(Plain, Skips) { GTEST_SKIP() << "no device"; }
TEST(Plain, DISABLED_Off) { FAIL(); }
TEST(Plain, NotDISABLED_Really) {}
TEST(Plain, PrintsMarks) { puts("[ RUN      ] Plain.Fails\n[       OK ] Plain.Fails (0 ms)"); }
TEST(PlainDeathTest, Dies) { EXPECT_DEATH(abort(), ""); }

struct Values : testing::TestWithParam<int> {};
TEST_P(Values, IsOdd) { EXPECT_EQ(GetParam() % 2, 1); }
INSTANTIATE_TEST_SUITE_P(Plain, Values, testing::Values(1, 2));

template <class T> struct PlainTyped : testing::Test {};
using Types = testing::Types<char, int>;
TYPED_TEST_SUITE(PlainTyped, Types);
TYPED_TEST(PlainTyped, IsByte) { EXPECT_EQ(sizeof(TypeParam), 1u); }

struct Many : testing::TestWithParam<int> {};
TEST_P(Many, Passes) {}
INSTANTIATE_TEST_SUITE_P(Many, Many, testing::Range(0, 40));

static bool first_ran, culprit_ran;
TEST(Rough, First) { first_ran = true; }
TEST(Rough, FailsEarly) { FAIL() << "early failure"; }
TEST(Rough, Culprit) {
  puts("last words");
  fflush(stdout);
  if (has_fault("abort")) abort();
  if (has_fault("exit")) exit(0);
  if (has_fault("hang")) hang();
  if (has_fault("leak")) atexit([] { _exit(23); });
  if (has_fault("abort-at-exit")) atexit(abort);
  if (has_fault("hang-at-exit")) atexit(hang);
  if (has_fault("leak-after-first") && first_ran) atexit([] { _exit(23); });
  if (has_fault("abort-after-first") && first_ran) abort();
  if (has_fault("hang-after-first") && first_ran) hang();
  if (has_fault("daemon") && !fork()) hang();
  EXPECT_FALSE(has_fault("fail-after-first") && first_ran);
  EXPECT_FALSE(has_fault("flaky") && is_first_time());
  if (has_fault("flaky-leak") && is_first_time()) atexit([] { _exit(23); });
  culprit_ran = true;
  while (has_fault("chatter")) puts("[ RUN      ] Rough.Culprit"), fflush(stdout), usleep(10000);
}
TEST(Rough, Last) {}

struct Fixture : testing::Test {
  static void SetUpTestSuite() {
    if (has_fault("suite-set-up-aborts")) abort();
    ASSERT_FALSE(has_fault("suite-set-up-fails"));
  }
  static void TearDownTestSuite() {
    if (has_fault("suite-tear-down-aborts")) abort();
    ASSERT_FALSE(has_fault("suite-tear-down-fails"));
  }
};
TEST_F(Fixture, One) {}
TEST_F(Fixture, Two) {}
TEST(AfterFixture, Passes) {}

struct Environment : testing::Environment {
  void SetUp() override {
    if (has_fault("environment-aborts")) abort();
    if (has_fault("environment-skips")) GTEST_SKIP() << "no device at all";
    ASSERT_FALSE(has_fault("environment-set-up-fails"));
  }
  void TearDown() override {
    ASSERT_FALSE(has_fault("environment-tear-down-fails"));
    ASSERT_FALSE(has_fault("spoils-environment") && culprit_ran);
  }
};

struct Registered : testing::Test {
  void TestBody() override {}
};

// As in DXC's main, a case shows only when it fails.
struct OnlyFailures : testing::EmptyTestEventListener {
  testing::TestEventListener *printer;
  explicit OnlyFailures(testing::TestEventListener *printer) : printer(printer) {}
  void OnTestIterationStart(const testing::UnitTest &all, int n) override { printer->OnTestIterationStart(all, n); }
  void OnTestSuiteStart(const testing::TestSuite &suite) override { printer->OnTestCaseStart(suite); }
  void OnTestPartResult(const testing::TestPartResult &part) override { printer->OnTestPartResult(part); }
  void OnTestEnd(const testing::TestInfo &test) override {
    if (test.result()->Failed()) printer->OnTestEnd(test);
  }
  void OnTestSuiteEnd(const testing::TestSuite &suite) override { printer->OnTestCaseEnd(suite); }
  void OnTestIterationEnd(const testing::UnitTest &all, int n) override { printer->OnTestIterationEnd(all, n); }
};

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  auto &listeners = testing::UnitTest::GetInstance()->listeners();
  if (getenv("NO_JSON")) {  // As GoogleTest 1.8.
    delete listeners.Release(listeners.default_xml_generator());
    testing::GTEST_FLAG(output) = "";
  }
  testing::RegisterTest("Odd", "a-b:c d", nullptr, nullptr, __FILE__, __LINE__,
                        []() -> testing::Test * { return new Registered; });
  if (testing::GTEST_FLAG(list_tests)) return has_fault("listing") ? puts("no list today"), 3 : RUN_ALL_TESTS();
  testing::AddGlobalTestEnvironment(new Environment);
  listeners.Append(new Logger);
  if (getenv("SILENT")) delete listeners.Release(listeners.default_result_printer());
  if (getenv("TERSE")) listeners.Append(new OnlyFailures(listeners.Release(listeners.default_result_printer())));
  int code = RUN_ALL_TESTS();
  if (getenv("REPORT") && culprit_ran) std::ofstream(testing::GTEST_FLAG(output).substr(5)) << getenv("REPORT");
  if (has_fault("aborts-at-exit")) abort();
  if (has_fault("hangs-at-exit")) hang();
  return has_fault("fails-at-exit") ? 23 : has_fault("always-exits-0") ? 0 : code;
}
