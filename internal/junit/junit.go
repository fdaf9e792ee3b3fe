// Package junit writes test results in the XML that CI systems read.
package junit

import (
	"encoding/xml"
	"fmt"
	"io"
	"time"
)

// A Suite is a named list of cases.
type Suite struct {
	Name       string
	Time       time.Duration
	Properties []Property
	Cases      []Case
}

// A Property is a fact about a whole suite.
type Property struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

// A Case is one check. It passed unless Failure or Skipped is set.
type Case struct {
	Name    string
	Time    time.Duration
	Failure string // why it failed, in a line
	Skipped string // why it did not run, in a line
	Output  string // details
}

type xmlTotals struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"` // always 0, but some readers require it
}

type xmlSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	xmlTotals
	Suites []xmlSuite `xml:"testsuite"`
}

type xmlSuite struct {
	Name string `xml:"name,attr"`
	xmlTotals
	Skipped    int         `xml:"skipped,attr"`
	Time       string      `xml:"time,attr"`
	Properties *[]Property `xml:"properties>property"`
	Cases      []xmlCase   `xml:"testcase"`
}

type xmlCase struct {
	Name    string      `xml:"name,attr"`
	Class   string      `xml:"classname,attr"`
	Time    string      `xml:"time,attr"`
	Failure *xmlMessage `xml:"failure"`
	Skipped *xmlMessage `xml:"skipped"`
	Output  string      `xml:"system-out,omitempty"`
}

type xmlMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Write writes suites as one document. Characters that XML forbids become U+FFFD.
func Write(w io.Writer, suites ...Suite) error {
	var doc xmlSuites
	for _, s := range suites {
		suite := convert(s)
		doc.Tests += suite.Tests
		doc.Failures += suite.Failures
		doc.Suites = append(doc.Suites, suite)
	}
	body, err := xml.MarshalIndent(doc, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, body)
	return err
}

func convert(s Suite) xmlSuite {
	suite := xmlSuite{Name: s.Name, Time: seconds(s.Time), xmlTotals: xmlTotals{Tests: len(s.Cases)}}
	if len(s.Properties) > 0 {
		suite.Properties = &s.Properties
	}
	for _, c := range s.Cases {
		out := xmlCase{Name: c.Name, Class: s.Name, Time: seconds(c.Time), Output: c.Output}
		switch {
		case c.Failure != "":
			// CI systems show a failure's own text, and hide system-out.
			out.Failure, out.Output = &xmlMessage{Message: c.Failure, Text: c.Output}, ""
			suite.Failures++
		case c.Skipped != "":
			out.Skipped = &xmlMessage{Message: c.Skipped}
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, out)
	}
	return suite
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
