#include <gtest/gtest.h>
#include <windows.h>

TEST(Plain, Passes) {}
TEST(Plain, Fails) { EXPECT_EQ(1 + 1, 3); }
TEST(Plain, Skips) { GTEST_SKIP() << "no device"; }
TEST(Rough, First) {}
TEST(Rough, Crashes) { TerminateProcess(GetCurrentProcess(), EXCEPTION_ACCESS_VIOLATION); }
TEST(Rough, Last) {}
