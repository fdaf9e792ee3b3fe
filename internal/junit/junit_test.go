package junit_test

import (
	"log"
	"os"
	"time"

	"github.com/millrace/millrace/internal/junit"
)

func ExampleWrite() {
	err := junit.Write(os.Stdout,
		junit.Suite{Name: "scale", Time: 1500 * time.Millisecond, Properties: []junit.Property{{Name: "nodes", Value: "4"}}, Cases: []junit.Case{
			{Name: "ready", Time: time.Second, Output: "all 4"},
			{Name: "<b>", Failure: "late & \x1b", Output: "]]>"},
			{Name: "gpu", Skipped: "none here"},
		}},
		junit.Suite{Name: "empty"},
	)
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// <?xml version="1.0" encoding="UTF-8"?>
	// <testsuites tests="3" failures="1" errors="0">
	//   <testsuite name="scale" tests="3" failures="1" errors="0" skipped="1" time="1.500">
	//     <properties>
	//       <property name="nodes" value="4"></property>
	//     </properties>
	//     <testcase name="ready" classname="scale" time="1.000">
	//       <system-out>all 4</system-out>
	//     </testcase>
	//     <testcase name="&lt;b&gt;" classname="scale" time="0.000">
	//       <failure message="late &amp; �">]]&gt;</failure>
	//     </testcase>
	//     <testcase name="gpu" classname="scale" time="0.000">
	//       <skipped message="none here"></skipped>
	//     </testcase>
	//   </testsuite>
	//   <testsuite name="empty" tests="0" failures="0" errors="0" skipped="0" time="0.000"></testsuite>
	// </testsuites>
}
