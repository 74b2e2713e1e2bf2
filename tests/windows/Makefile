# Builds the Windows programs that the tests run, with MinGW, into the folder in which make is run.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
GTEST = /usr/src/googletest/googletest
CC = x86_64-w64-mingw32-gcc-posix
CXX = x86_64-w64-mingw32-g++-posix -I$(GTEST)/include -I$(GTEST)
COPIES = echo.exe false.exe sleep.exe true.exe

all: tool.exe $(COPIES) CasesTests.exe

tool.exe: $(HERE)tool.c
	$(CC) -O1 -s $< -o $@
$(COPIES): tool.exe
	cp $< $@
gtest%.o: $(GTEST)/src/gtest%.cc
	$(CXX) -c $< -o $@
CasesTests.exe: $(HERE)cases.cpp gtest-all.o gtest_main.o
	$(CXX) -static -s $^ -o $@
